"""The plugin `progress`: no room idles while a job could use it, and no job waits for ever."""
