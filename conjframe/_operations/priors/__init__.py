"""Operations that replace, fit or join a prior."""
