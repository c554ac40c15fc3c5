def check(v):
    yes, no, unsettled = ["reproduced"], ["not reproduced"], ["inconclusive"]
    assert v.claims == [yes, yes, yes, unsettled, yes, ["uninformative"], no, unsettled, no, ["not run"]]
    assert v.questions == [yes, unsettled, yes, yes, unsettled]
