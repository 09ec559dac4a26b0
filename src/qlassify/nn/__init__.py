"""Modules that go around a quantum layer of either kind."""
