# Becomes a real systemd, as process 1 of new namespaces, with the shipped units and nothing of the host's.
# Arguments: a folder to use as /etc/watchd, the checkout, and the folders that the units' users must be able to read.
set -eu
umask 022
config=$1 checkout=$2
shift 2
ip link set lo up
mount --make-rprivate /
mount -t tmpfs -o mode=755 tmpfs /run
mkdir -p /run/keep /run/units /run/none /run/dev/pts /run/dev/shm /run/etc

index=0
for folder in "$config" "$@"; do
    mkdir /run/keep/$index && mount --rbind "$folder" /run/keep/$index && index=$((index + 1))
done
for node in null zero full random urandom tty; do
    touch /run/dev/$node && mount --bind /dev/$node /run/dev/$node
done
mount -t devpts -o newinstance,ptmxmode=666 devpts /run/dev/pts
ln -s pts/ptmx /run/dev/ptmx
mount --rbind /run/dev /dev

cp -a /etc/. /run/etc
mount --bind /run/etc /etc
# The checkout's parents may be closed to other users, so they are covered and made anew.
top=/$(echo "$checkout" | cut -d/ -f2)
for folder in /tmp /var /opt /root /home "$top"; do
    [ "$folder" = /usr ] || mount -t tmpfs -o mode=755 tmpfs "$folder"
done
chmod 1777 /tmp
mkdir -p -m 1777 /var/tmp
mkdir -p /etc/watchd /var/lib /opt/watchd
mount --bind /run/keep/0 /etc/watchd
index=1
for folder in "$@"; do
    mkdir -p "$folder" && mount --rbind /run/keep/$index "$folder" && index=$((index + 1))
done
ln -s "$checkout/.venv/bin" /opt/watchd/bin
echo 'watchd:x:990:990::/var/lib/watchd:/bin/false' >>/etc/passwd
echo 'agent:x:991:991::/home/agent:/bin/false' >>/etc/passwd
printf 'watchd:x:990:\nagent:x:991:\n' >>/etc/group

cp "$checkout"/systemd/*.service /run/units
for target in default sysinit basic shutdown network-online; do
    printf '[Unit]\nDefaultDependencies=no\n' >/run/units/$target.target
done
mkdir /run/units/service.d
printf '[Service]\nStandardOutput=append:/etc/watchd/log\nWatchdogSec=4\nLimitCORE=0\n' >/run/units/service.d/test.conf

mount -o remount,bind,ro /
mount --bind /proc/sys /proc/sys && mount -o remount,bind,ro /proc/sys
mount -t sysfs -o ro sysfs /sys
mount -t cgroup2 cgroup2 /sys/fs/cgroup
# systemd mounts credentials from a namespace of their own. All is private by now, so nothing reaches the host.
mount --make-shared /run
exec env -i container=test SYSTEMD_UNIT_PATH=/run/units SYSTEMD_GENERATOR_PATH=/run/none \
    SYSTEMD_ENVIRONMENT_GENERATOR_PATH=/run/none /lib/systemd/systemd --unit=default.target --log-target=null
