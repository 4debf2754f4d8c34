runs: ../var
