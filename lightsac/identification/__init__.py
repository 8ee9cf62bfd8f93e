"""System identification: models of a plant from its log, in which a controller can be trained or replayed."""
