"""Threads, blocks, progress, group indices and key hashing."""
