"""The members of the blend. `base` has what each must do, and `registry` lists them."""
