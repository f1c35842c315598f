"""Linux, WSL included. Other packages reach it through native.py."""
