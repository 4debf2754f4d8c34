# The constants behind the curve in the paper's figures. With them the curve is no guarantee.
constants: authors
