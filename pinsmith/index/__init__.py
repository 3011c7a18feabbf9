"""Ask package indexes, through uv and with the settings of pip and uv."""
