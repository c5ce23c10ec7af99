"""The rule packs that ship with watchd."""
