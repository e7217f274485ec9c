"""What runs on a compute machine. It holds only its own token, and imports no Django."""
