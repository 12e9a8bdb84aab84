# `make dist` defines the macros that begin with "our_".

# The tree is complete and tested: rpmbuild must not strip, compile or link anything in it.
%global __os_install_post %{nil}
%global debug_package %{nil}
%global _build_id_links none
%global _buildhost localhost
%global _binary_payload w6.gzdio
%global _binary_filedigest_algorithm 8

Name: hpc-exporter
Version: %{our_version}
Release: %{our_release}
Summary: %{our_summary}
# What is bundled has its own licences: see /opt/hpc-exporter/licenses.
License: MIT
# The bundled libraries are private: no other package may be told that we provide them.
AutoReqProv: no
Requires: libc.so.6(GLIBC_2.28)(64bit), libgcc_s.so.1()(64bit), libstdc++.so.6()(64bit)
Requires(pre): /usr/sbin/useradd

%description
%{our_summary}.
It has its own Python, in /opt/hpc-exporter.

%install
cp -a "%{our_root}/." "%{buildroot}"

%pre -f %{our_scripts}/before-install.sh

%posttrans -f %{our_scripts}/after-install.sh

%preun -f %{our_scripts}/before-removal.sh

%postun -f %{our_scripts}/after-removal.sh

%files
/opt/hpc-exporter
/usr/bin/hpc-exporter
/usr/lib/systemd/system/*
%dir /etc/hpc-exporter
%config(noreplace) /etc/hpc-exporter/config.yml
