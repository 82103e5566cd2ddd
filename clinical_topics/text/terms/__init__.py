"""Clinical terms: asserted words, qualified names, phrases and binned values.

`TermView` is computed once per corpus and learns nothing. `learning` proposes terms from its training rows,
and `matching` finds a vocabulary's terms in it. `notation` defines the strings that connect the two.
"""
