cog_sources = files('build.c', 'functions.c', 'image.c', 'names.c', 'objects.c', 'walker.c')
cog_dep = declare_dependency(
  link_with: static_library('cog', cog_sources, dependencies: util_dep),
  dependencies: util_dep,
)
