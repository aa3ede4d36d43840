"""The tree of calls. It knows no file, span or prompt; everything else reads it through `view()`."""
