# Finds what hodcart::vision links, for this build and for users of the installed package.
find_package(PkgConfig QUIET)
find_package(GIF 5.1 QUIET GLOBAL)
if(PkgConfig_FOUND AND GIF_FOUND)
  pkg_check_modules(hodcart_image_libraries QUIET IMPORTED_TARGET GLOBAL
    libjpeg>=2.1 libpng>=1.6.32 libwebp libwebpdemux libtiff-4>=4.5)
endif()
