"""What the SwinBTS and SwinVNETR bundles have in common. docs/architecture.md follows a scan through the subpackages.

The names in __init__.pyi are public: stored runs name them in their configs. Each is imported on first use, so that
commands which need no torch start at once.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
