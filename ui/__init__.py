"""The dock, its dialogs, its map tools and its annotations."""
