"""The reference night, scaled down."""
