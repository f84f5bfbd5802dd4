"""A command in any language, which is watched as it is."""
