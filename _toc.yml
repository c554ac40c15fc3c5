format: jb-book
root: book/welcome
parts:
  - caption: Start
    chapters:
      - file: book/pictures
      - file: book/playground
      - file: book/five-minutes
  - caption: The method
    chapters:
      - file: book/infonce
      - file: book/ncl
      - file: book/conflict
      - file: book/ipw
      - file: book/elbo
      - file: book/gates
      - file: book/filtering
      - file: book/loop
  - caption: Does it work?
    chapters:
      - file: book/metric
      - file: book/gain
      - file: book/cause
      - file: book/verdicts
      - file: book/lab
      - file: book/what-works
  - caption: Use it
    chapters:
      - file: book/own-data
      - file: book/own-idea
      - file: book/speed
  - caption: The wider view
    chapters:
      - file: book/matching
      - file: book/prediction
  - caption: Appendix
    chapters:
      - file: book/ablations
      - file: book/all-verdicts
      - file: book/protocol
  - caption: Reference
    chapters:
      - file: book/glossary
      - file: book/commands
      - file: book/inputs
      - file: book/runs
      - file: book/api
      - file: book/teaching
      - file: book/contributing
      - file: book/bibliography
