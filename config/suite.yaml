# For hoi evaluate suite. Paths start at this file's folder. A dataset that is not there is skipped.
# Each takes truth, and may take images, format, whole_only, partial, or predictions in place of the model.
model: official
datasets:
  hands23:
    truth: data/val_h_first_second_full_corrected_w_area.json
    images: data/hands23_data/allMergedBlur
  hands23_original: data/hands23_data
  hd_epic_hoi:
    truth: data/hd_epic_merged.json
    images: data/hd_epic_frames
  hoist: data/HOIST
  finebio: data/FineBio
  whim: data/WHIM
  coco_wholebody:
    truth: data/coco_wholebody_val_v1.0.json
    images: data/val2017
    whole_only: true
  oxford_hands: data/hand_dataset
  egohands: data/egohands
