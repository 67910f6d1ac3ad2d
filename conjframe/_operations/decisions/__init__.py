"""Operations that compare the rows of a group."""
