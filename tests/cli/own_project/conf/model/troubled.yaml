_target_: own_models.Troubled
