if(RAILMAP_HAVE_VERBS)
  target_sources(rm_engine PRIVATE
    buffers.c connect.c endpoint.c engine.c port.c poster.c post_verbs.c queues.c rdmacm.c
    traffic.c mlx5/arena.c mlx5/post_direct.c mlx5/provider.c)
  target_link_libraries(rm_engine PRIVATE PkgConfig::verbs)
  set_source_files_properties(engine.c TARGET_DIRECTORY rm_engine PROPERTIES
    COMPILE_DEFINITIONS "RM_VERBS_VERSION=\"${verbs_libibverbs_VERSION}\"")
else()
  target_sources(rm_engine PRIVATE absent.c)
endif()
