"""What both kinds of export need: the guard, the disk, the process and a background thread."""
