"""Follows the manual as a reader would. tests/api/test_guides.py checks the results, and ./run pictures draws them."""
