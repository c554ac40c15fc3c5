title: BayesNCL
author: the BayesNCL book contributors
copyright: "2026"
only_build_toc_files: true
exclude_patterns: [".*", _build, build, data, runs, tests, "**.ipynb_checkpoints"]
bibtex_bibfiles: [book/references.bib]

execute:
  # A cache would not notice a change to the package, the records or the data. Trained runs are reused anyway.
  execute_notebooks: force
  timeout: 900
  stderr_output: remove

parse:
  myst_enable_extensions: [amsmath, colon_fence, deflist, dollarmath]

sphinx:
  extra_extensions: [sphinx-mathjax-offline, sphinx.ext.autodoc]
  local_extensions:
    strict: book/_ext
    parallel: book/_ext
    command_tables: book/_ext
    reading_times: book/_ext
    conventions: book/_ext
    search: book/_ext
    publishing: book/_ext
  config:
    nb_execution_raise_on_error: true
    nb_execution_show_tb: true
    nb_merge_streams: true
    nb_code_prompt_show: Show the code
    nb_code_prompt_hide: Hide the code
    nb_ipywidgets_js: {}
    nb_mime_priority_overrides: [[html, text/html, 0]]
    nb_render_markdown_format: myst
    myst_heading_anchors: 3
    math_numfig: false  # equations are numbered within a chapter, as they are in the notebook
    bibtex_reference_style: author_year
    bibtex_default_style: plain
    default_role: literal
    smartquotes_action: qe  # or a flag such as --data loses a dash
    autodoc_member_order: bysource
    html_theme_options:
      navbar_persistent: []
      back_to_top_button: false  # it floats over the explorers
      use_download_button: true
