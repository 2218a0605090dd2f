"""Packs what tasks return, and applies it."""
