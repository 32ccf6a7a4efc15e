"""The model APIs, behind one seam."""
