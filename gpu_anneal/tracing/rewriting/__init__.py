"""Intercepting what operator overloading cannot: branches, loops, calls and assignments."""
