"""What a queue can ask for beyond its share. Each costs nothing until a queue does."""
