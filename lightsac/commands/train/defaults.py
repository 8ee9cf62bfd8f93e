from lightsac.run.compose.defaults import algorithm_files, register  # noqa: F401
