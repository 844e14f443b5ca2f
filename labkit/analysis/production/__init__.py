"""Winners over sizes and devices, and code that carries them into a program without labkit."""
