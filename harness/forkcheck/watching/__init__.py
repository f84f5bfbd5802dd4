"""Checks an unchanged program in place of a pool."""
