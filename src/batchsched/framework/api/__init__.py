"""The plain values that hooks take and give."""
