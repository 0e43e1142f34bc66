"""The filters that we compare with. They need root and Debian 12's packages."""
