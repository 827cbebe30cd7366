package toolcell

import "path"

// Folder is a granted folder.
type Folder struct {
	// Path is where package os finds it.
	Path string
	// Writable says whether this call may write there.
	Writable bool
}

// Folders lists the folders that the policy grants, in its order.
func Folders() []Folder {
	folders := hostFolders()
	for index := range folders {
		folders[index].Path = path.Clean(folders[index].Path)
	}
	return folders
}
