"""rig.toml: one file that describes a rig's instruments, limits and control parameters."""

from rig.settings.file import Settings, load_settings, parse_settings, read_template

__all__ = ["Settings", "load_settings", "parse_settings", "read_template"]
