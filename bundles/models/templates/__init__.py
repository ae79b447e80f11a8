"""The standard configs, which the shipped bundles are written from and older bundles are brought up to."""
