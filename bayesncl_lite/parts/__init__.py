"""From a setting's value to its code: backbones, other heads and objectives, and `register`."""
