# The daemon looks for the page in ../web/site and in ../share/st-spy/web, from its own folder.
site = meson.current_build_dir() / 'site'
custom_target(
  'page',
  output: 'site.stamp',
  depfile: 'site.d',
  command: [find_program('assemble'), meson.project_source_root(), site, '@OUTPUT@', '@DEPFILE@'],
  build_by_default: true,
)
install_subdir(site, install_dir: get_option('datadir') / 'st-spy/web', strip_directory: true)
