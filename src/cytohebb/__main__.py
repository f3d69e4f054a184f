"""``python -m cytohebb``."""

from .cli import app

if __name__ == "__main__":
    app(prog_name="cytohebb")
