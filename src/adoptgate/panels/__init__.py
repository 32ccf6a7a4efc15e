"""Panel arithmetic: which judges agree, what their mean is worth, and how systems rank."""
