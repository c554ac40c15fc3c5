"""A run that a release stored on any layout opens with the split and the pixels that it had."""

import json

import layouts
import pytest

from bayesncl_lite.readers import splitting
from bayesncl_lite.runs.folder import load

RELEASES = json.loads(layouts.RECORD.read_text())


@pytest.mark.filterwarnings("ignore")  # some layouts come with advice
@pytest.mark.parametrize("name", layouts.NAMES)
def test_a_stored_run_has_the_data_that_it_had(tmp_path, monkeypatch, name):
    # The first releases also scored copies of training images. Those are left out later, whatever the run.
    monkeypatch.setattr(splitting, "unseen", lambda test, *rest: test)
    settings = layouts.lay_out(name, tmp_path)
    assert name in RELEASES["81dfd93"]["layouts"] and name in RELEASES["5d6e71b"]["layouts"]
    for commit, release in RELEASES.items():
        if then := release["layouts"].get(name):
            manifest = release["manifest"] | then["manifest"]
            manifest["config"] = manifest["config"] | settings
            (tmp_path / "run.json").write_text(json.dumps(manifest))
            data = load(tmp_path).data
            assert layouts.summary(data) == then["summary"], commit
            assert data.fingerprint() == manifest["data_fingerprint"], commit  # or it would not resume
