package crashtest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

const (
	imageBytes = 1 << 30 // sparse
	loopMajor  = 7

	ext4Shutdown   = 0x8004587d // EXT4_IOC_SHUTDOWN
	ext4NoLogFlush = 2          // EXT4_GOING_FLAGS_NOLOGFLUSH
)

func needRoot(t *testing.T) {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("this test mounts a file system, which needs root")
	}
}

// mustMount deals with a machine on which root may not mount, such as most containers. In CI that
// fails, so that these tests cannot fall silent there.
func mustMount(t *testing.T, err error) {
	t.Helper()
	unable := errors.Is(err, os.ErrPermission) || errors.Is(err, os.ErrNotExist) ||
		errors.Is(err, exec.ErrNotFound) || errors.Is(err, unix.ENODEV)
	if unable && os.Getenv("CI") == "" {
		t.Skipf("cannot mount a file system here: %v", err)
	}
	must(t, err)
}

// An ext4Disk is an image file on a loop device, and a powerSupply.
//
// Its cut stops the file system, not the device. So it loses the page cache and the uncommitted
// journal, but no write that a real drive would still have had in its own cache.
type ext4Disk struct {
	image, dir string
	loop       *os.File // nil while detached; held so that the device cannot become another's
	mounted    bool
}

// newExt4Disk returns a mounted, empty disk. It keeps the image if the test fails.
func newExt4Disk(t *testing.T) *ext4Disk {
	needRoot(t)
	home, err := os.MkdirTemp("", "braid-powercut-") //nolint:usetesting // has to outlive a failed test
	must(t, err)
	d := &ext4Disk{image: filepath.Join(home, "ext4.img"), dir: filepath.Join(home, "mnt")}
	t.Cleanup(func() {
		must(t, d.unmount())
		if t.Failed() {
			t.Logf("to see the disk: mount -o loop %s %s", d.image, d.dir)
			return
		}
		must(t, os.RemoveAll(home))
	})
	must(t, os.Mkdir(d.dir, 0o700))
	must(t, os.WriteFile(d.image, nil, 0o600))
	must(t, os.Truncate(d.image, imageBytes))
	if out, err := exec.Command("mkfs.ext4", "-q", "-F", "-b", "4096", d.image).CombinedOutput(); err != nil {
		mustMount(t, fmt.Errorf("mkfs.ext4: %w: %s", err, out))
	}
	mustMount(t, d.mount())
	return d
}

func (d *ext4Disk) mount() (err error) {
	if d.loop, err = attachLoop(d.image); err != nil {
		return fmt.Errorf("attach %s to a loop device: %w", d.image, err)
	}
	if err := unix.Mount(d.loop.Name(), d.dir, "ext4", 0, ""); err != nil {
		return fmt.Errorf("mount %s: %w", d.loop.Name(), err)
	}
	d.mounted = true
	return nil
}

// attachLoop returns a device that detaches itself once it is closed and unmounted.
func attachLoop(path string) (*os.File, error) {
	image, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = image.Close() }()
	control, err := os.OpenFile("/dev/loop-control", os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = control.Close() }()

	config := unix.LoopConfig{Fd: uint32(image.Fd()), Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_AUTOCLEAR}}
	for attempts := 10; ; attempts-- {
		n, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
		if err != nil {
			return nil, err
		}
		loop, err := os.OpenFile(fmt.Sprint("/dev/loop", n), os.O_RDWR, 0)
		if err != nil {
			return nil, err
		}
		if err = unix.IoctlLoopConfigure(int(loop.Fd()), &config); err == nil {
			return loop, nil
		}
		// It is busy if another process took it first.
		if err = errors.Join(err, loop.Close()); !errors.Is(err, unix.EBUSY) || attempts == 0 {
			return nil, err
		}
	}
}

// unmount detaches the device as well, and so drops its cache.
func (d *ext4Disk) unmount() (err error) {
	if d.mounted {
		d.mounted, err = false, unmount(d.dir)
	}
	if d.loop != nil {
		d.loop, err = nil, errors.Join(err, d.loop.Close())
	}
	return err
}

// unmount fails if a file is still open or mapped, but leaves no mount behind even then.
func unmount(dir string) error {
	if err := unix.Unmount(dir, 0); err != nil {
		return errors.Join(fmt.Errorf("unmount %s: %w", dir, err), unix.Unmount(dir, unix.MNT_DETACH))
	}
	return nil
}

func (d *ext4Disk) restore() error {
	if err := d.unmount(); err != nil {
		return err
	}
	return d.mount()
}

func (d *ext4Disk) cut() error {
	root, err := os.Open(d.dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	if err := d.checkOwn(root); err != nil {
		return fmt.Errorf("refusing to shut down %s: %w", d.dir, err)
	}
	return os.NewSyscallError("shut down ext4", unix.IoctlSetPointerInt(int(root.Fd()), ext4Shutdown, ext4NoLogFlush))
}

// checkOwn fails unless an open file lies on this disk. A shutdown of any other file system could
// take the machine with it, so this goes by the descriptor that will be used, and not by its path.
func (d *ext4Disk) checkOwn(f *os.File) error {
	if d.loop == nil {
		return errors.New("the image is not attached")
	}
	var target, device, parent, image unix.Stat_t
	backing, err := unix.IoctlLoopGetStatus64(int(d.loop.Fd()))
	err = errors.Join(err,
		unix.Fstat(int(f.Fd()), &target), unix.Fstat(int(d.loop.Fd()), &device),
		unix.Stat(filepath.Dir(d.dir), &parent), unix.Stat(d.image, &image))
	switch {
	case err != nil:
		return err
	case target.Dev == parent.Dev:
		return errors.New("it is on the same file system as the mount point's parent")
	case unix.Major(target.Dev) != loopMajor:
		return errors.New("it is not on a loop device")
	case target.Dev != device.Rdev:
		return fmt.Errorf("it is not on %s", d.loop.Name())
	case backing.Device != image.Dev || backing.Inode != image.Ino:
		return fmt.Errorf("%s does not hold %s", d.loop.Name(), d.image)
	}
	return nil
}
