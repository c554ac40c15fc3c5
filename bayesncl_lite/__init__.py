"""An independent, compact implementation of Bayesian Gated Non-Negative Contrastive Learning."""

import lazy_loader

# `__init__.pyi` lists the names. Each is imported on first use, so the command line starts before torch does.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
