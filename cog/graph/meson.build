cog_sources += files()
