"""The finite monoid or group that words generate; docs/reference/groups.md gives the names."""
