"""Reads ELF files, PE files and wheels, and says what GPU code they hold."""
