//go:build unix

package vfs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

// The permission bits of each class of user, and those that let the group read.
const (
	groupBits    fs.FileMode = 0o070
	otherBits    fs.FileMode = 0o007
	otherWrite   fs.FileMode = 0o002
	groupRead    fs.FileMode = 0o040
	groupReadDir fs.FileMode = 0o050
)

// unchanged is the user or the group that Chown leaves as it is.
const unchanged = -1

// A policy is the access that a directory passes on to what lies in it. The umask plays no part.
type policy struct {
	uid, gid int
	shared   bool // the group may read
	sticky   bool
}

var private = policy{uid: unchanged, gid: unchanged}

func policyOf(dir string) (policy, error) {
	info, err := os.Stat(dir)
	if err != nil {
		return policy{}, err
	}
	return policyFrom(info), nil
}

func policyFrom(dir fs.FileInfo) policy {
	uid, gid := ownersOf(dir)
	return policy{uid: uid, gid: gid, shared: dir.Mode()&groupRead != 0, sticky: dir.Mode()&fs.ModeSticky != 0}
}

func ownersOf(info fs.FileInfo) (uid, gid int) {
	stat := info.Sys().(*syscall.Stat_t)
	return int(stat.Uid), int(stat.Gid)
}

// limit returns a mode with the access that the policy gives to the group and to others. Where the group may read, it
// keeps any further rights that it has been given.
func (p policy) limit(mode fs.FileMode) fs.FileMode {
	switch {
	case !p.shared:
		return mode &^ (groupBits | otherBits)
	case mode.IsDir():
		return mode&^otherBits | groupReadDir
	}
	return mode&^otherBits | groupRead
}

// apply gives a file or a directory the policy's group and mode, with at least some rights for its owner.
func (p policy) apply(f *os.File, ownerBits fs.FileMode) error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if _, gid := ownersOf(info); p.shared && gid != p.gid {
		err := f.Chown(unchanged, p.gid)
		if err != nil && !isRefusal(err) {
			return err
		}
		p.shared = err == nil // the members of any other group count as others
	}
	return setMode(f, info, p.limit(info.Mode()|ownerBits))
}

// applyToNew is apply for what this process has just made. What root makes goes to the policy's owner, as in
// SQLite, or else one command under sudo would leave files that the application cannot read.
func (p policy) applyToNew(f *os.File, ownerBits fs.FileMode) error {
	if p.uid > 0 && os.Geteuid() == 0 {
		if err := f.Chown(p.uid, p.gid); err != nil && !isRefusal(err) {
			return err
		}
	}
	return p.apply(f, ownerBits)
}

func setMode(f *os.File, info fs.FileInfo, mode fs.FileMode) error {
	if mode == info.Mode() || mode&groupRead != 0 && wouldLoseSetgid(info) {
		return nil
	}
	return unlessRefused(f.Chmod(mode))
}

// wouldLoseSetgid reports whether the system would clear a directory's setgid bit at any change of its mode. That
// bit is then the only way in which the files can get the directory's group.
func wouldLoseSetgid(info fs.FileInfo) bool {
	if !info.IsDir() || info.Mode()&fs.ModeSetgid == 0 || os.Geteuid() == 0 {
		return false
	}
	_, gid := ownersOf(info)
	groups, err := os.Getgroups()
	return err == nil && gid != os.Getegid() && !slices.Contains(groups, gid)
}

// isRefusal reports whether an owner or a mode cannot be changed: the file is another user's, or the file system has
// no such thing, or no room for the change. None of these may keep a store from opening.
func isRefusal(err error) bool {
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.EINVAL) ||
		errors.Is(err, errReadOnlyVolume) || isNoSpace(err)
}

func unlessRefused(err error) error {
	if isRefusal(err) {
		return nil
	}
	return err
}

func create(path string) (*os.File, error) {
	p, err := policyForNew(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	// O_EXCL follows no link, so only a file that is really new changes hands.
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, p.limit(fileMode))
	if errors.Is(err, fs.ErrExist) {
		return open(path, os.O_RDWR|os.O_CREATE|os.O_TRUNC|syscall.O_NOFOLLOW)
	}
	if err != nil {
		return nil, err
	}
	if err := p.applyToNew(f, fileMode); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

func mkdir(path string) error {
	p, err := policyForNew(filepath.Dir(path))
	if err != nil {
		return err
	}
	return p.mkdir(path)
}

func mkdirLike(path, model string) error {
	if model == NoModel {
		return private.mkdir(path)
	}
	p, err := policyOf(model)
	if err != nil {
		return err
	}
	p.uid = unchanged // a copy belongs to whoever makes it
	return p.mkdir(path)
}

func (p policy) mkdir(path string) error {
	if err := os.Mkdir(path, p.limit(fs.ModeDir|dirMode).Perm()); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	return errors.Join(p.applyToNew(f, dirMode), f.Close())
}

// A protector applies a policy to what exists already.
type protector struct {
	policy
	exposed []string // the paths that it has had to leave open to others
}

func protect(dir string, names []string) (exposed []string, _ error) {
	policy, err := policyOf(dir)
	if err != nil {
		return nil, err
	}
	p := &protector{policy: policy}
	if err := p.protectDir(dir); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if err := p.protectEntry(root, name); err != nil {
			return nil, errors.Join(err, root.Close())
		}
	}
	return p.exposed, root.Close()
}

// protectLinked is protectDir for the directory behind a link.
func (p *protector) protectLinked(path string, link fs.FileInfo) error {
	if !p.trusts(link) {
		return p.listIfExposed(path, isOpenToOthers)
	}
	return p.protectDir(path)
}

func isOpenToOthers(info fs.FileInfo) bool { return info.Mode()&otherBits != 0 }

// protectDir closes a directory to others, or else lists it as exposed.
func (p *protector) protectDir(dir string) error {
	if err := p.closeToOthers(dir); err != nil {
		return err
	}
	return p.listIfExposed(dir, isOpenToOthers)
}

// listIfExposed looks at a path after the attempt to change it, since some file systems ignore a mode without an error.
func (p *protector) listIfExposed(path string, exposed func(fs.FileInfo) bool) error {
	info, err := os.Stat(path)
	if err != nil {
		return unlessRefused(err)
	}
	if exposed(info) {
		p.exposed = append(p.exposed, path)
	}
	return nil
}

// isExceededBy reports whether a file gives rights to others, or to a group that the policy does not let read.
func (p policy) isExceededBy(info fs.FileInfo) bool {
	if _, gid := ownersOf(info); p.shared && gid == p.gid {
		return info.Mode()&otherBits != 0
	}
	return info.Mode()&(groupBits|otherBits) != 0
}

// mayChange keeps root from changing a file that the directory's owner could not.
func (p policy) mayChange(info fs.FileInfo) bool {
	uid, _ := ownersOf(info)
	return uid == p.uid || os.Geteuid() != 0
}

// closeToOthers takes others' rights from a directory. It leaves one that they may write to, such as a container's
// volume, since the application itself may be among them.
func (p policy) closeToOthers(dir string) (err error) {
	f, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return unlessRefused(err)
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if info.Mode()&otherWrite != 0 || !p.mayChange(info) {
		return nil
	}
	return setMode(f, info, info.Mode()&^otherBits)
}

// protectEntry applies the policy to a file, or to a directory and all in it. A symbolic link may lead anywhere, so
// the directory behind one is only closed to others, and not even that if another user has made the link.
func (p *protector) protectEntry(root *os.Root, name string) error {
	info, err := root.Lstat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return unlessRefused(err)
	}
	path := filepath.Join(root.Name(), name)
	if info.Mode().Type() == fs.ModeSymlink {
		err := p.protectLinked(path, info)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, ErrNotDirectory) {
			return nil
		}
		return err
	}
	if !info.IsDir() && (!info.Mode().IsRegular() || p.holdsFor(info)) {
		return nil
	}
	children, err := p.applyAndList(root, name, info)
	if err != nil && !isRefusal(err) {
		return err
	}
	if err := p.listIfExposed(path, p.isExceededBy); err != nil {
		return err
	}
	for _, child := range children {
		if err := p.protectEntry(root, filepath.Join(name, child)); err != nil {
			return err
		}
	}
	return nil
}

func (p policy) holdsFor(info fs.FileInfo) bool {
	_, gid := ownersOf(info)
	return info.Mode() == p.limit(info.Mode()) && (!p.shared || gid == p.gid)
}

// applyAndList applies the policy to what exists already, and returns the names in it if it is a directory.
func (p policy) applyAndList(root *os.Root, name string, info fs.FileInfo) (children []string, err error) {
	f, err := root.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	if p.mayChange(info) {
		if err := p.apply(f, 0); err != nil {
			return nil, err
		}
	}
	if !info.IsDir() {
		return nil, nil
	}
	return f.Readdirnames(0)
}
