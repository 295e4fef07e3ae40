"""The least Moore machine behind a model's classes, and the group or monoid of its words."""
