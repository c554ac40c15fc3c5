"""The book's finding, in numbers and in five sentences, for the README and the pages that repeat it."""

from dataclasses import dataclass

from bayesncl_book import chance, resnet
from bayesncl_book.settings import HELD_OUT, PAPERS_NETWORK, SC, SHUFFLED, points, seeds_in_words
from bayesncl_book.studies import records
from bayesncl_book.studies.grids import PAIR

Both = tuple[float, ...]  # NCL's, and then BayesNCL's


@dataclass(frozen=True)
class Numbers:
    """Means over the seeds of the paper's network on CIFAR-100, unless a field says otherwise."""

    seeds: str  # as in "one seed"
    saved_seeds: str  # those whose features are at hand, which `raised` and `retrieval_all` need
    paper_gain: float  # in the paper's Table 1
    gain: float
    shuffled: float  # the gain with shuffled labels
    cutoff: float
    raised: float  # the gain at that cut-off
    passed: float  # the share of active entries that the gate lets through
    working: Both
    rare: Both
    detection: Both
    held_out: Both
    retrieval: Both  # with a quarter of the features
    retrieval_all: Both

    @property
    def correlation(self) -> float:
        """Of the gain with the shuffled gain, over every pair of long runs. It reads every study."""
        pairs = chance.pairs()
        return pairs.gain.corr(pairs.shuffled)


def numbers() -> Numbers:
    means, saved = PAPERS_NETWORK.means(), resnet.runs()
    lead, raised = means.loc["BayesNCL"] - means.loc["NCL"], resnet.by_cutoff(saved).loc[resnet.RAISED]
    ncl, gated = (records.paper_value("main", "cifar100", arm, SC) for arm in PAIR)
    return Numbers(
        seeds=seeds_in_words(len(PAPERS_NETWORK.lead())),
        saved_seeds=seeds_in_words(saved.seed.nunique()),
        paper_gain=gated - ncl,
        gain=lead[SC],
        shuffled=lead[SHUFFLED],
        cutoff=resnet.RAISED,
        raised=raised["BayesNCL", SC] - raised["NCL", SC],
        passed=means.passed["BayesNCL"],
        working=tuple(means.usable),
        rare=tuple(means.active_ratio * means.dimensions - means.usable),
        detection=tuple(means.detection),
        held_out=tuple(means[HELD_OUT]),
        retrieval=tuple(means.retrieval_p5),
        retrieval_all=tuple(resnet.by_kept(saved, "retrieval").iloc[-1]),
    )


def in_five_sentences() -> str:
    """One paragraph of Markdown, whose links start from the book's folder."""
    found = numbers()
    fewer = "" if found.saved_seeds == found.seeds else f" ({found.saved_seeds})"
    text = f"""
The paper asks what share of the images on which a feature fires belong to one class, and calls the mean over
every feature that ever fires [semantic consistency](metric.ipynb) (SC). A feature that fires on only a few
images scores high by luck, and training with the gate usually makes some features that rare.
In {found.seeds} of the paper's ResNet-18 on CIFAR-100, [the gain](gain.ipynb) over NCL is
{points(found.gain)} points (the paper reports {points(found.paper_gain)}), but chance explains it: it is
{points(found.shuffled)} when scored against shuffled labels, and {points(found.raised)} once activations
below {found.cutoff:g} are ignored{fewer}. [The gate does do something](cause.ipynb):
it packs about the same class information into
{found.working[1]:.0f} features where NCL uses {found.working[0]:.0f}, so it wins the paper's retrieval test,
which searches for similar images with most features dropped. On a pretrained network, where most of NCL's
features never fire, the gate keeps many of them firing.
"""
    return " ".join(text.split())
